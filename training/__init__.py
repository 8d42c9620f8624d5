"""Scripts that make every bundled artifact. Run them from the checkout, as `python -m training.NAME`."""
