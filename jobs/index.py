"""`faceparse index` as a script, for `ray job submit -- python jobs/index.py INPUT... --output INDEX`.

Ray gives a submitted job its cluster's address in RAY_ADDRESS.
"""

import sys

from faceparse.cli import main

if __name__ == "__main__":
    main(["index", *sys.argv[1:]], prog_name="faceparse")
