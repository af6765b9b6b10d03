"""Quality measures of a recording: SNR, bandwidth and reverberation."""
