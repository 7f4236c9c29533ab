"""An mpi4py job: pickled objects of unknown size, a raw buffer and a reduction."""

from mpi4py import MPI

comm = MPI.COMM_WORLD
following, preceding = (comm.rank + 1) % comm.size, (comm.rank - 1) % comm.size

for count in (1, 50_000):
    sent = {"rank": comm.rank, "values": list(range(count))}
    received = comm.sendrecv(sent, dest=following, source=preceding)
    assert received == {"rank": preceding, "values": list(range(count))}

original = bytes(range(256)) * 2048
buffer = bytearray(original if comm.rank == 0 else len(original))
comm.Bcast(buffer, root=0)
assert buffer == original

total = comm.allreduce(comm.rank + 1)
if comm.rank == 0:
    print(f"mpi4py: {comm.size} ranks sum to {total}")
