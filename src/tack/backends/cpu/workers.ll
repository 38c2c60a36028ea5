; The thread pool. `workers.py` fills in the placeholders and owns the memory.
;
; Seat 0 belongs to the calling thread, and each worker has another. A job is dealt into one
; stretch per seat, so repeated launches find their data in the same core's cache. Whoever
; finishes its own stretch takes chunks from the others. The caller never waits for a worker to
; wake: it closes the job when no chunk is left, and waits only for those that are inside.

%Seat = type {
  i64,       ; 0 the next iteration of this seat's stretch
  i64,       ; 1 the end of the stretch
  [6 x i64],
  i64,       ; 3 nonzero while the owner sleeps on its lock
  ptr,       ; 4 a Python thread lock, used as a semaphore
  ptr,       ; 5 the pool
  i64,       ; 6 this seat's number
  [4 x i64]
}

%Pool = type {
  i64,       ; 0 counts jobs; workers watch it
  i64,       ; 1 nonzero while a job takes new workers
  ptr,       ; 2 the launch's entry
  ptr,       ; 3 its arguments
  i64,       ; 4 iterations per chunk
  i64,       ; 5 the number of seats
  [10 x i64],
  i64,       ; 7 the workers inside the job
  i64,       ; 8 nonzero while some Python thread has the pool
  [14 x i64],
  [0 x %Seat]
}

declare i32 @PyThread_acquire_lock(ptr, i32)
declare void @PyThread_release_lock(ptr)

define internal ptr @seat(ptr %pool, i64 %number) alwaysinline {
  %seat = getelementptr %Pool, ptr %pool, i64 0, i32 10, i64 %number
  ret ptr %seat
}

; Return when *watched may differ from %value: spin briefly, then sleep until woken.
define internal void @await_change(ptr %seat, ptr %watched, i64 %value) noinline {
entry:
  br label %spin
spin:
  %round = phi i64 [ 0, %entry ], [ %next_round, %relax ]
  %seen = load atomic i64, ptr %watched acquire, align 8
  %changed = icmp ne i64 %seen, %value
  br i1 %changed, label %done, label %relax
relax:
  $relax
  %next_round = add i64 %round, 1
  %is_tired = icmp eq i64 %next_round, $spins
  br i1 %is_tired, label %announce, label %spin
announce:
  %asleep = getelementptr %Seat, ptr %seat, i64 0, i32 3
  store atomic i64 1, ptr %asleep seq_cst, align 8
  %last = load atomic i64, ptr %watched seq_cst, align 8
  %just_changed = icmp ne i64 %last, %value
  br i1 %just_changed, label %withdraw, label %sleep
withdraw:
  ; If a waker cleared the flag first, its release is coming and has to be consumed.
  %flag = atomicrmw xchg ptr %asleep, i64 0 seq_cst
  %is_ours = icmp ne i64 %flag, 0
  br i1 %is_ours, label %done, label %sleep
sleep:
  %lock_field = getelementptr %Seat, ptr %seat, i64 0, i32 4
  %lock = load ptr, ptr %lock_field
  call i32 @PyThread_acquire_lock(ptr %lock, i32 1)
  br label %done
done:
  ret void
}

define internal void @wake(ptr %seat) noinline {
entry:
  %asleep = getelementptr %Seat, ptr %seat, i64 0, i32 3
  %seems = load atomic i64, ptr %asleep seq_cst, align 8
  %seems_asleep = icmp ne i64 %seems, 0
  br i1 %seems_asleep, label %claim, label %done
claim:
  %flag = atomicrmw xchg ptr %asleep, i64 0 seq_cst
  %was_asleep = icmp ne i64 %flag, 0
  br i1 %was_asleep, label %release, label %done
release:
  %lock_field = getelementptr %Seat, ptr %seat, i64 0, i32 4
  %lock = load ptr, ptr %lock_field
  call void @PyThread_release_lock(ptr %lock)
  br label %done
done:
  ret void
}

; Run chunks from seat %own's stretch, then from each of the others.
define internal void @drain(ptr %pool, i64 %own) noinline {
entry:
  %entry_field = getelementptr %Pool, ptr %pool, i64 0, i32 2
  %arguments_field = getelementptr %Pool, ptr %pool, i64 0, i32 3
  %chunk_field = getelementptr %Pool, ptr %pool, i64 0, i32 4
  %seats_field = getelementptr %Pool, ptr %pool, i64 0, i32 5
  %launch = load ptr, ptr %entry_field
  %arguments = load ptr, ptr %arguments_field
  %chunk = load i64, ptr %chunk_field
  %seats = load i64, ptr %seats_field
  br label %visit
visit:
  %number = phi i64 [ %own, %entry ], [ %next_number, %advance ]
  %seat = call ptr @seat(ptr %pool, i64 %number)
  %end_field = getelementptr %Seat, ptr %seat, i64 0, i32 1
  %end = load i64, ptr %end_field
  br label %peek
peek:
  %position = load atomic i64, ptr %seat monotonic, align 8
  %has_more = icmp ult i64 %position, %end
  br i1 %has_more, label %take, label %advance
take:
  %begin = atomicrmw add ptr %seat, i64 %chunk monotonic
  %is_work = icmp ult i64 %begin, %end
  br i1 %is_work, label %work, label %advance
work:
  %full = add i64 %begin, %chunk
  %stop = call i64 @llvm.umin(i64 %full, i64 %end)
  call void %launch(ptr %arguments, i64 %begin, i64 %stop)
  br label %peek
advance:
  %following = add i64 %number, 1
  %next_number = urem i64 %following, %seats
  %is_round = icmp eq i64 %next_number, %own
  br i1 %is_round, label %done, label %visit
done:
  ret void
}

define void @tack_worker(ptr %seat) {
entry:
  %pool_field = getelementptr %Seat, ptr %seat, i64 0, i32 5
  %number_field = getelementptr %Seat, ptr %seat, i64 0, i32 6
  %pool = load ptr, ptr %pool_field
  %number = load i64, ptr %number_field
  %open = getelementptr %Pool, ptr %pool, i64 0, i32 1
  %inside = getelementptr %Pool, ptr %pool, i64 0, i32 7
  %caller = call ptr @seat(ptr %pool, i64 0)
  br label %enter
enter:
  %job = load atomic i64, ptr %pool seq_cst, align 8
  atomicrmw add ptr %inside, i64 1 seq_cst
  %state = load atomic i64, ptr %open seq_cst, align 8
  %is_open = icmp ne i64 %state, 0
  br i1 %is_open, label %work, label %leave
work:
  call void @drain(ptr %pool, i64 %number)
  br label %leave
leave:
  atomicrmw sub ptr %inside, i64 1 seq_cst
  call void @wake(ptr %caller)
  call void @await_change(ptr %seat, ptr %pool, i64 %job)
  br label %enter
}

; Run iterations [%begin, %end) in stretches of %share. If the pool is taken, run them here.
define void @tack_fan_out(ptr %pool, ptr %launch, ptr %arguments, i64 %begin, i64 %end,
                          i64 %share, i64 %chunk) {
entry:
  %open = getelementptr %Pool, ptr %pool, i64 0, i32 1
  %entry_field = getelementptr %Pool, ptr %pool, i64 0, i32 2
  %arguments_field = getelementptr %Pool, ptr %pool, i64 0, i32 3
  %chunk_field = getelementptr %Pool, ptr %pool, i64 0, i32 4
  %seats_field = getelementptr %Pool, ptr %pool, i64 0, i32 5
  %inside = getelementptr %Pool, ptr %pool, i64 0, i32 7
  %taken = getelementptr %Pool, ptr %pool, i64 0, i32 8
  %seats = load i64, ptr %seats_field
  %was_taken = atomicrmw xchg ptr %taken, i64 1 acquire
  %is_busy = icmp ne i64 %was_taken, 0
  br i1 %is_busy, label %alone, label %deal
alone:
  call void %launch(ptr %arguments, i64 %begin, i64 %end)
  ret void
deal:
  %number = phi i64 [ 0, %entry ], [ %next_number, %deal ]
  %first = phi i64 [ %begin, %entry ], [ %last, %deal ]
  %seat = call ptr @seat(ptr %pool, i64 %number)
  %end_field = getelementptr %Seat, ptr %seat, i64 0, i32 1
  %full = add i64 %first, %share
  %last = call i64 @llvm.umin(i64 %full, i64 %end)
  store i64 %first, ptr %seat
  store i64 %last, ptr %end_field
  %next_number = add i64 %number, 1
  %is_dealt = icmp eq i64 %next_number, %seats
  br i1 %is_dealt, label %publish, label %deal
publish:
  store ptr %launch, ptr %entry_field
  store ptr %arguments, ptr %arguments_field
  store i64 %chunk, ptr %chunk_field
  store atomic i64 1, ptr %open seq_cst, align 8
  atomicrmw add ptr %pool, i64 1 seq_cst
  br label %rouse
rouse:
  %sleeper = phi i64 [ 1, %publish ], [ %next_sleeper, %rouse ]
  %worker = call ptr @seat(ptr %pool, i64 %sleeper)
  call void @wake(ptr %worker)
  %next_sleeper = add i64 %sleeper, 1
  %all_roused = icmp eq i64 %next_sleeper, %seats
  br i1 %all_roused, label %work, label %rouse
work:
  call void @drain(ptr %pool, i64 0)
  store atomic i64 0, ptr %open seq_cst, align 8
  %caller = call ptr @seat(ptr %pool, i64 0)
  br label %gather
gather:
  %busy = load atomic i64, ptr %inside seq_cst, align 8
  %all_left = icmp eq i64 %busy, 0
  br i1 %all_left, label %done, label %wait
wait:
  call void @await_change(ptr %caller, ptr %inside, i64 %busy)
  br label %gather
done:
  store atomic i64 0, ptr %taken release, align 8
  ret void
}

; A launch that does nothing, for measuring the pool itself.
define void @tack_idle(ptr %arguments, i64 %begin, i64 %end) {
  ret void
}
