"""Where records come from and results go: Kafka, through either of two clients, and files."""
