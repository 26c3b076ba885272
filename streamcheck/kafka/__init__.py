"""Kafka's clients and topics, for the worker, the commands and other programs."""
