import os

from tools.offline import NO_METADATA_QUERY

# Also when pytest is started by hand, and not through tools.test.
os.environ.update(NO_METADATA_QUERY)
