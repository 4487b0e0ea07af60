"""Vector values in compiled code: their arithmetic, loads and stores."""
