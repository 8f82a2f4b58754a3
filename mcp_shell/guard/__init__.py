"""The pipeline that every call passes through: policy check, execution, linting and tracing."""
