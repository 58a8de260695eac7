import io

import numpy as np

from stream_detector.state.archive import DamagedArchiveError, read_archive, write_archive

# The second is longer than one read, so that a wrong shape would leave its end unread.
STATE = {"first": np.arange(3.0), "long": np.ones((90, 9)), "last": np.arange(2)}


def test_no_flipped_bit_changes_what_is_loaded():
    file = io.BytesIO()
    write_archive(file, {}, STATE)
    whole, refused = file.getvalue(), 0
    data = whole.index(STATE["long"].tobytes())
    for at in [*range(data + 8), *range(data + STATE["long"].nbytes, len(whole))]:
        for bit in range(8):
            damaged = bytearray(whole)
            damaged[at] ^= 1 << bit
            try:
                _, state = read_archive(io.BytesIO(damaged), "model")
            except DamagedArchiveError:
                refused += 1
            else:  # the bit was one that means nothing, as in a file's date
                assert state.keys() == STATE.keys(), (at, bit)
                assert all(np.array_equal(state[name], STATE[name]) for name in STATE), (at, bit)
    assert refused > 5000
