"""The suite format: tasks, their tools and injected faults."""
