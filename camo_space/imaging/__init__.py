"""Photos, the views that encoders see of them, outlines and pictures. No model runs here."""
