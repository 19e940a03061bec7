"""Networks, and what can be done to any of them."""
