"""The command: options, configuration, reports and the prompt. The only code that prints."""
