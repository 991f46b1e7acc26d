"""Why a function is slow: its waits, lanes, memory accesses and loops, and the findings on them."""
