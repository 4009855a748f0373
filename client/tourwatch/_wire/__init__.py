"""Pure functions between the SDK's types and the messages of the API, shared by both clients."""
