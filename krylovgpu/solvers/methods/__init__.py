"""The Krylov recurrences, a file for each method, written once for every back end."""
