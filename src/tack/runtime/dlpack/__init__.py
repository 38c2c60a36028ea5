"""DLPack, the protocol by which array libraries lend each other memory. Loaded on first use."""
