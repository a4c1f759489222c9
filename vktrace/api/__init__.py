"""What Python programs call: `Tracer`, `Timeline`, the session behind them, the pytest plugin."""
