"""What lies in `cache_dir`: prepared pixels, and the listings of archives."""
