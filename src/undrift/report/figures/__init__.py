"""The reports' figures. Matplotlib is slow to import, so no table or sentence depends on them."""
