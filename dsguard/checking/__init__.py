"""The engine: it runs the rules, and makes a report of what they find."""
