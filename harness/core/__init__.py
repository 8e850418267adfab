"""What every other package builds on: values, histories, addresses, ids, errors, JSON and the home folder."""
