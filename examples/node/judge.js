// Submits the JPEG or PNG files of one view, as ten frames per second, using only the .proto.
//   node judge.js HOST:PORT CAMERA PRESET FILE...
const { randomUUID } = require("node:crypto");
const { readFileSync } = require("node:fs");
const { join } = require("node:path");
const { promisify } = require("node:util");
const grpc = require("@grpc/grpc-js");
const { loadSync } = require("@grpc/proto-loader");

const proto = join(__dirname, "../../proto/tourwatch/v1/background_subtraction.proto");
const api = grpc.loadPackageDefinition(loadSync(proto, { enums: String, defaults: true })).tourwatch.v1;

async function main(target, cameraId, presetId, ...files) {
  const client = new api.BackgroundSubtraction(target, grpc.credentials.createInsecure());
  const headers = new grpc.Metadata();
  headers.set("x-camera-id", encodeURIComponent(cameraId));
  if (process.env.TOURWATCH_TOKEN) headers.set("authorization", `Bearer ${process.env.TOURWATCH_TOKEN}`);
  const callMethod = (method, request) =>
    promisify(client[method]).call(client, request, headers, { deadline: Date.now() + 15000 });

  await callMethod("RegisterPose", { cameraId, presetId });
  const start = Date.now() / 1000;
  for (const [index, file] of files.entries()) {
    const verdict = await callMethod("SubmitFrame", {
      cameraId,
      presetId,
      image: { encoded: readFileSync(file) },
      captureTimeSeconds: start + index / 10,
      frameId: randomUUID(),
      maskEncoding: "MASK_ENCODING_RUN_LENGTHS",
    });
    // Runs alternate between background and foreground. There is no mask unless the status is STATUS_OK.
    const foreground = verdict.mask?.runLengths.reduce((sum, run, runIndex) => sum + (runIndex % 2) * run, 0);
    console.log(JSON.stringify({ file, status: verdict.status, foreground, boxes: verdict.blobs.map((b) => b.box) }));
  }
  client.close();
}

main(...process.argv.slice(2)).catch((error) => {
  console.error(error.message);
  process.exit(1);
});
