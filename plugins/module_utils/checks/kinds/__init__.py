"""One file per kind of check. `catalog` lists them."""
