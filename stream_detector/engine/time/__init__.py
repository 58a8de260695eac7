"""Event time: clocks, and the windows and silences that follow them."""
