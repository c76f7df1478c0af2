"""The whole loop without Kafka: a child process, so that linking never delays a request."""
