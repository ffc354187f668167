"""Other programs' settings as a sampler's: requests, generation configs, and their precedence."""
