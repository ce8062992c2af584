// Makes OpenMP's waiting threads sleep after a short spin, without changing any setting.
//
// libgomp reads its spin count from the environment as it loads, and has no call to change it. The
// default is 300,000 turns, or milliseconds, in which a thread may keep the core from the one that
// it waits for. But it spins 100 turns whenever it manages more threads than the process has cores
// (do_spin in libgomp/config/linux/wait.h). So a team of sleeping threads makes up that number.
#pragma once

#include <stdatomic.h>

// Brings the sleepers that teams of so many threads need; 0 stands for OpenMP's default. There are
// none if the user has set OMP_WAIT_POLICY or GOMP_SPINCOUNT.
void airy_sleepers_hold(int threads);

// They end within 0.1 s of the last release, so that calls in a row share them.
void airy_sleepers_release(void);

// For the end of a parallel region that is too brief to repay a sleep: spins a little longer for
// the rest of the team. They share `arrived`, which starts at 0.
void airy_sleepers_linger(atomic_int *arrived);
