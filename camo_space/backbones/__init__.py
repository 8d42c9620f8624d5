"""The pretrained networks: loading them, and running their encoders on the best runtime."""
