"""Tables of any kind: their layout, headers, cells and time stamps."""
