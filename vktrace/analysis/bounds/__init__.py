"""Why a kernel is slow: its counted work, over its measured time, against the device's peaks."""
