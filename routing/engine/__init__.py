"""The router's maths, on arrays and plain values: no Django, clock or I/O."""
