// The stand-in NCCL's communicators, from their ids to their end.
#include <netinet/in.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "library.h"

using namespace fake_nccl;

namespace {

constexpr int kPort = 40000;

// Like the real one it holds an address, here also as text. Nothing listens there.
struct Id {
  uint64_t magic;
  sockaddr_in address;
  char address_text[24];
  char room[80];
};
static_assert(sizeof(Id) == sizeof(ncclUniqueId));

const char* setting(const char* name, const char* fallback) {
  const char* value = std::getenv(name);
  return value && *value ? value : fallback;
}

// Fails every rank, with the first complaint.
void complain(Room& room, const char* format, int first, int second) {
  if (room.has_complainant.exchange(true)) return;
  std::snprintf(room.complaint, sizeof room.complaint, format, first, second);
  room.is_refused = true;
}

void take_seat(const ncclComm& comm) {
  Room& room = *comm.room;
  Seat& seat = room.seats[comm.rank];
  if (int size = 0; !room.size.compare_exchange_strong(size, comm.size) && size != comm.size) {
    complain(room, "Bootstrap Root : mismatch in info from procs, nranks %d vs %d", size,
             comm.size);
  } else if (pid_t none = 0; !seat.pid.compare_exchange_strong(none, getpid())) {
    complain(room, "Bootstrap Root : rank %d of %d ranks has already checked in", comm.rank,
             comm.size);
  } else {
    seat.host = std::hash<std::string>()(setting("NCCL_HOSTID", ""));
    seat.device = comm.device;
  }
  if (++room.arrived == room.size) remove_room_file(comm.name);
}

// Every rank fails, and one that shares a GPU names itself first.
ncclResult_t refuse_shared_gpu(const ncclComm& comm) {
  const Seat* seats = comm.room->seats;
  for (int turn = 0; turn < comm.size; ++turn) {
    const int first = (comm.rank + turn) % comm.size;
    for (int second = 0; second < comm.size; ++second) {
      const Seat &one = seats[first], &other = seats[second];
      if (first == second || one.host != other.host || one.device != other.device) continue;
      const int bus = std::atoi(setting("FAKE_CUDA_PCI_BUS", "0")) + one.device;
      return fail(ncclInvalidUsage,
                  "Duplicate GPU detected : rank %d and rank %d both on CUDA device %x", first,
                  second, bus << 12);
    }
  }
  return ncclSuccess;
}

ncclResult_t join(ncclComm& comm) {
  if (comm.size > kMaxRanks) return fail(ncclInternalError, "The stand-in has too many ranks");
  comm.room = enter_room(comm.name);
  if (!comm.room) return fail(ncclSystemError, "Call to shm_open failed: %s", strerror(errno));
  take_seat(comm);
  Room& room = *comm.room;
  wait_until([&] { return room.arrived >= comm.size || room.is_refused || comm.is_closed; });
  if (room.has_complainant) {
    wait_until([&] { return room.is_refused.load(); });
    return fail(ncclRemoteError, "%s", room.complaint);
  }
  return comm.is_closed ? ncclInternalError : refuse_shared_gpu(comm);
}

// The new communicator's rank and size come from a meeting of the whole parent.
ncclResult_t split(ncclComm& parent, uint64_t number, int color, int key, ncclComm& child) {
  Seat* seats = parent.room->seats;
  seats[parent.rank].splits.post(
      number, uint64_t{static_cast<uint32_t>(color)} << 32U | static_cast<uint32_t>(key));
  for (int rank = 0; rank < parent.size; ++rank) {
    const Channel& other = seats[rank].splits;
    wait_until([&] { return other.has_posted(number) || parent.is_closed || child.is_closed; });
    if (!other.has_posted(number)) return ncclInternalError;
    if (static_cast<int>(other.note(number) >> 32U) != color) continue;
    ++child.size;
    child.rank +=
        std::pair(static_cast<int>(other.note(number)), rank) < std::pair(key, parent.rank);
  }
  child.name = parent.name + "-" + std::to_string(number) + "." + std::to_string(color);
  return color == NCCL_SPLIT_NOCOLOR ? ncclSuccess : join(child);
}

// As in the runtime, a thread that has chosen no device gets the first.
CUresult use_current_device(ncclComm& comm) {
  if (CUresult status = cuInit(0)) return status;
  if (CUresult status = cuCtxGetCurrent(&comm.context)) return status;
  return comm.context ? cuCtxGetDevice(&comm.device) : cuDevicePrimaryCtxRetain(&comm.context, 0);
}

bool is_blocking(const ncclConfig_t* config, bool otherwise) {
  return config && config->blocking != NCCL_CONFIG_UNDEF_INT ? config->blocking != 0 : otherwise;
}

// A blocking call that fails gives no communicator.
ncclResult_t hand_over(ncclComm_t comm, ncclComm_t* place,
                       const std::function<ncclResult_t()>& work) {
  *place = comm;
  const ncclResult_t status = set_up(comm, work);
  if (status != ncclSuccess && status != ncclInProgress) *place = nullptr;
  return status;
}

ncclResult_t look_for_lost_peer(const ncclComm& comm) {
  if (comm.running_kernels == 0 || !std::atoi(setting("FAKE_NCCL_NOTICES_DEATH", "0"))) {
    return ncclSuccess;
  }
  for (int rank = 0; rank < comm.size; ++rank) {
    const Seat& seat = comm.room->seats[rank];
    if (seat.has_aborted || (is_dead(seat.pid) && !seat.has_finished)) {
      return fail(ncclRemoteError, "socketProgress: Connection closed by remote peer localhost<%d>",
                  kPort + rank);
    }
  }
  return ncclSuccess;
}

ncclResult_t tell(ncclComm_t comm, const char* function, int ncclComm::* field, int* place) {
  if (ncclResult_t status = check_ready(comm, function)) return status;
  if (ncclResult_t status = check_pointer(place, function, "result")) return status;
  *place = comm->*field;
  return ncclSuccess;
}

}  // namespace

ncclResult_t ncclGetVersion(int* version) {
  if (!version) return ncclInvalidArgument;
  const int chosen = std::atoi(setting("FAKE_NCCL_VERSION", "0"));
  *version = chosen ? chosen : NCCL_VERSION_CODE;
  return ncclSuccess;
}

ncclResult_t ncclGetUniqueId(ncclUniqueId* unique_id) {
  if (ncclResult_t status = check_pointer(unique_id, "GetUniqueId", "out")) return status;
  const std::string room = new_room_name();
  Id id{std::hash<std::string>()(room),
        {AF_INET, htons(kPort), {htonl(INADDR_LOOPBACK)}, {}},
        "127.0.0.1",
        {}};
  room.copy(id.room, sizeof id.room - 1);
  std::memcpy(unique_id, &id, sizeof id);
  return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* place, int size, ncclUniqueId id, int rank,
                                    ncclConfig_t* config) {
  if (ncclResult_t status = check_pointer(place, "CommInitRank", "newcomm")) return status;
  *place = nullptr;
  if (rank < 0 || rank >= size) {
    return spoil_group(fail(ncclInvalidArgument, "Invalid rank requested : %d/%d", rank, size));
  }
  auto* comm = new ncclComm;
  if (ncclResult_t status = check_cuda(use_current_device(*comm))) return spoil_group(status);
  comm->is_blocking = is_blocking(config, true);
  comm->rank = rank;
  comm->size = size;
  const char* room = id.internal + offsetof(Id, room);
  comm->name.assign(room, strnlen(room, sizeof Id::room));
  return hand_over(comm, place, [comm] { return join(*comm); });
}

ncclResult_t ncclCommInitRank(ncclComm_t* place, int size, ncclUniqueId id, int rank) {
  return ncclCommInitRankConfig(place, size, id, rank, nullptr);
}

ncclResult_t ncclCommInitAll(ncclComm_t* comms, int size, const int* devices) {
  if (ncclResult_t status = check_pointer(comms, "CommInitAll", "comms")) return status;
  if (size < 0) return fail(ncclInvalidArgument, "Invalid device count requested : %d", size);
  int count = 0;
  if (ncclResult_t status = check_cuda(cuInit(0))) return status;
  cuDeviceGetCount(&count);
  std::vector<ncclComm_t> made;
  const std::string name = new_room_name();
  for (int rank = 0; rank < size; ++rank) {
    ncclComm& comm = *made.emplace_back(new ncclComm);
    comm.device = devices ? devices[rank] : rank;
    comm.rank = rank;
    comm.size = size;
    comm.name = name;
    if (cuDevicePrimaryCtxRetain(&comm.context, comm.device) != CUDA_SUCCESS) {
      return fail(ncclInvalidArgument, "Invalid device %d (totalnDev=%d)", comm.device, count);
    }
  }
  ncclGroupStart();
  for (ncclComm_t comm : made) hand_over(comm, comms++, [comm] { return join(*comm); });
  return ncclGroupEnd();
}

ncclResult_t ncclCommSplit(ncclComm_t parent, int color, int key, ncclComm_t* place,
                           ncclConfig_t* config) {
  if (ncclResult_t status = check_ready(parent, "CommSplit")) return status;
  if (ncclResult_t status = check_pointer(place, "CommSplit", "newcomm")) return status;
  auto* child = new ncclComm;
  child->is_blocking = is_blocking(config, parent->is_blocking);
  child->context = parent->context;
  child->device = parent->device;
  const ncclResult_t status = hand_over(child, place, [=, number = parent->splits++] {
    return split(*parent, number, color, key, *child);
  });
  if (color == NCCL_SPLIT_NOCOLOR) *place = nullptr;
  return status;
}

ncclResult_t ncclCommFinalize(ncclComm_t comm) {
  if (!comm) return ncclSuccess;
  if (ncclResult_t status = check_ready(comm, "CommFinalize")) return status;
  comm->state = ncclInProgress;
  return set_up(comm, [comm] {
    wait_until([comm] { return comm->running_kernels == 0; });
    return ncclSuccess;
  });
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  if (!comm) return ncclSuccess;
  if (ncclResult_t status = check_ready(comm, "CommDestroy")) return status;
  wait_until([comm] { return comm->running_kernels == 0; });
  comm->room->seats[comm->rank].has_finished = true;
  comm->is_closed = true;
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  if (!comm) return ncclSuccess;
  if (ncclResult_t status = check_open(comm, "CommAbort")) return status;
  if (comm->state != ncclInProgress && comm->room) comm->room->seats[comm->rank].has_aborted = true;
  comm->is_closed = true;
  return ncclSuccess;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* error) {
  if (ncclResult_t status = check_open(comm, "ncclGetAsyncError")) return status;
  if (ncclResult_t status = check_pointer(error, "ncclGetAsyncError", "asyncError")) return status;
  if (comm->state == ncclSuccess) {
    if (ncclResult_t status = look_for_lost_peer(*comm)) comm->state = status;
  }
  *error = comm->state;
  return ncclSuccess;
}

ncclResult_t ncclCommCount(ncclComm_t comm, int* count) {
  return tell(comm, "CommCount", &ncclComm::size, count);
}

ncclResult_t ncclCommUserRank(ncclComm_t comm, int* rank) {
  return tell(comm, "CommUserRank", &ncclComm::rank, rank);
}

ncclResult_t ncclCommCuDevice(ncclComm_t comm, int* device) {
  return tell(comm, "CommCuDevice", &ncclComm::device, device);
}
