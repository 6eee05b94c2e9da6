"""The studies. Each takes a `Setup` and returns a `Result` of tables; none prints or writes."""
