"""What can be read off a recording: rests, clock offset, errors against a reference."""
