"""What every step needs: options and conf files, logs, parallel jobs, what is up to date."""
