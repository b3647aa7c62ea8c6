"""The TOML and YAML files that users write."""
