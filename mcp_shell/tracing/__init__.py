"""Recording of calls as OpenTelemetry spans."""
