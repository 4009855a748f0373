"""Binary masks as bits and runs: morphology, connected components, contours and blobs."""
