"""From requests to sessions, path trees and features, on Arrow tables and with no loop over requests."""
