"""What lies behind `Tracer`: the process's one capture, and the windows that are opened on it."""
