"""From a bucket of requests to rows of the sessions and features tables: sessions, features and labels put together."""
