#include "dist/failure.h"

#include "dist/processes.h"
#include "ops/collective/collective.h"
#include "trainer/process.h"

namespace trainer {

Account account_of(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const ReplicaLeft& left) {
    return {Cause::OtherThread, left.what()};
  } catch (const PeerFault& fault) {
    return {Cause::OtherGpu, fault.what()};
  } catch (const processes::RoundFailed& failed) {
    return {Cause::OtherProcess, failed.what()};
  } catch (const std::exception& other) {
    return {Cause::Own, other.what()};
  } catch (...) {
    return {Cause::Own, "an exception of an unknown type"};
  }
}

std::exception_ptr agree_on_failure(const std::exception_ptr& error, bool others_know, Seconds time_limit) {
  thread_local std::exception_ptr agreed;
  if (process_count() == 1 || error == agreed) return error;
  const Account account = account_of(error);
  if (!others_know && account.cause != Cause::OtherProcess) processes::report_failure(account.message, time_limit);
  std::string own_nan;
  try {
    std::rethrow_exception(error);
  } catch (const NonFiniteError&) {
    own_nan = account.message;
  } catch (...) {
    // It has none to tell of.
  }
  agreed = error;
  try {
    for (const std::string& nan : processes::share("the cause of a failure", own_nan, time_limit)) {
      if (!nan.empty() && account.cause != Cause::Own) return agreed = std::make_exception_ptr(NonFiniteError(nan));
    }
  } catch (const ReplicaError&) {
    // A process is lost, which the error says already.
  }
  return agreed;
}

}  // namespace trainer
