"""What is kept in Kafka and in exports: a frozen type for each format, and the migrations between them."""
