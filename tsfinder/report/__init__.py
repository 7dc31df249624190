"""What people read: the page, the terminal's summaries and the exports."""
