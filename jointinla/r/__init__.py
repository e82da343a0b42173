"""R's vectors, lists and tables, and the base functions that scripts use on them."""
