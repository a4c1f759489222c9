"""The Timeline that every trace carries: its encoding, its checks and its reader."""
