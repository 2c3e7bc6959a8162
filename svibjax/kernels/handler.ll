; The function that XLA calls through its foreign function interface. It shares a batch's examples among the threads
; of XLA's own pool, and no thread waits: the last one to finish tells XLA that the results are ready.
; The structures are those of xla/ffi/api/c_api.h, as far as they are needed.

%Api = type { i64, ptr, { i64, ptr, i32, i32 }, ptr, [15 x ptr] }
%Buffers = type { i64, ptr, i64, ptr, ptr }
%Buffer = type { i64, ptr, i32, ptr, i64, ptr }
%Frame = type { i64, ptr, ptr, ptr, i32, %Buffers, %Buffers, { i64, ptr, i64, ptr, ptr, ptr }, ptr }
%Metadata = type { i64, { i64, ptr, i32, i32 }, i32 }

; It lies in the call's last result, as XLA's frame does not outlast the handler. The result before it is the scratch.
; Its fields: the next example, the examples, the threads that have started, those that have not finished,
; XLA's interface, the future, the scratch, its bytes for each thread, and two words for each buffer.
%Job = type { i64, i64, i64, i64, ptr, ptr, ptr, i64, [0 x i64] }

; Call function `number` of the interface. Each takes a structure of this size, with up to three arguments.
define internal ptr @invoke(ptr %api, i64 %number, i64 %size, ptr %a, ptr %b, ptr %c) {
  %arguments = alloca { i64, ptr, ptr, ptr, ptr }
  %sized = insertvalue { i64, ptr, ptr, ptr, ptr } zeroinitializer, i64 %size, 0
  %with.a = insertvalue { i64, ptr, ptr, ptr, ptr } %sized, ptr %a, 2
  %with.b = insertvalue { i64, ptr, ptr, ptr, ptr } %with.a, ptr %b, 3
  %with.c = insertvalue { i64, ptr, ptr, ptr, ptr } %with.b, ptr %c, 4
  store { i64, ptr, ptr, ptr, ptr } %with.c, ptr %arguments
  %entry = getelementptr %Api, ptr %api, i64 0, i32 4, i64 %number
  %function = load ptr, ptr %entry
  %error = call ptr %function(ptr %arguments)
  %creates = icmp eq i64 %number, $future_create
  %output.at = getelementptr ptr, ptr %arguments, i64 2
  %output = load ptr, ptr %output.at
  %result = select i1 %creates, ptr %output, ptr %error
  ret ptr %result
}

; Count one thread as finished.
define internal void @leave(ptr %job) {
  %running.at = getelementptr %Job, ptr %job, i64 0, i32 3
  %running = atomicrmw sub ptr %running.at, i64 1 acq_rel
  %is.last = icmp eq i64 %running, 1
  br i1 %is.last, label %last, label %done
last:
  %api.at = getelementptr %Job, ptr %job, i64 0, i32 4
  %api = load ptr, ptr %api.at
  %future.at = getelementptr %Job, ptr %job, i64 0, i32 5
  %future = load ptr, ptr %future.at
  %is.awaited = icmp ne ptr %future, null
  br i1 %is.awaited, label %tell, label %done
tell:
  call ptr @invoke(ptr %api, i64 $future_set_available, i64 24, ptr %future, ptr null, ptr null)
  br label %done
done:
  ret void
}

; Take examples until none is left.
define internal void @work(ptr %job) {
  %examples.at = getelementptr %Job, ptr %job, i64 0, i32 1
  %examples = load i64, ptr %examples.at
  %started.at = getelementptr %Job, ptr %job, i64 0, i32 2
  %thread = atomicrmw add ptr %started.at, i64 1 monotonic
  %memory.at = getelementptr %Job, ptr %job, i64 0, i32 6
  %memory = load ptr, ptr %memory.at
  %bytes.at = getelementptr %Job, ptr %job, i64 0, i32 7
  %bytes = load i64, ptr %bytes.at
  %offset = mul i64 %thread, %bytes
  %scratch = getelementptr i8, ptr %memory, i64 %offset
  %buffers = getelementptr %Job, ptr %job, i64 0, i32 8
  br label %take
take:
  %example = atomicrmw add ptr %job, i64 1 monotonic
  %is.left = icmp ult i64 %example, %examples
  br i1 %is.left, label %run, label %done
run:
  call void @example(ptr %buffers, i64 %example, ptr %scratch)
  br label %take
done:
  call void @leave(ptr %job)
  ret void
}

; The address, the rows and the columns of buffer `number`.
define internal { ptr, i64, i64 } @describe(ptr %buffers, i64 %number) {
  %list.at = getelementptr %Buffers, ptr %buffers, i64 0, i32 4
  %list = load ptr, ptr %list.at
  %buffer.at = getelementptr ptr, ptr %list, i64 %number
  %buffer = load ptr, ptr %buffer.at
  %data.at = getelementptr %Buffer, ptr %buffer, i64 0, i32 3
  %data = load ptr, ptr %data.at
  %shape.at = getelementptr %Buffer, ptr %buffer, i64 0, i32 5
  %shape = load ptr, ptr %shape.at
  %rows = load i64, ptr %shape
  %columns.at = getelementptr i64, ptr %shape, i64 1
  %columns = load i64, ptr %columns.at
  %with.data = insertvalue { ptr, i64, i64 } poison, ptr %data, 0
  %with.rows = insertvalue { ptr, i64, i64 } %with.data, i64 %rows, 1
  %described = insertvalue { ptr, i64, i64 } %with.rows, i64 %columns, 2
  ret { ptr, i64, i64 } %described
}

; Note the address of each of the first `count` buffers, and how many examples share one of its rows.
define internal void @note(ptr %buffers, i64 %count, i64 %examples, ptr %notes) {
start:
  br label %test
test:
  %number = phi i64 [ 0, %start ], [ %next, %one ]
  %is.left = icmp ult i64 %number, %count
  br i1 %is.left, label %one, label %done
one:
  %buffer = call { ptr, i64, i64 } @describe(ptr %buffers, i64 %number)
  %data = extractvalue { ptr, i64, i64 } %buffer, 0
  %rows = extractvalue { ptr, i64, i64 } %buffer, 1
  %sharing = udiv i64 %examples, %rows
  %data.at = getelementptr { ptr, i64 }, ptr %notes, i64 %number, i32 0
  %sharing.at = getelementptr { ptr, i64 }, ptr %notes, i64 %number, i32 1
  store ptr %data, ptr %data.at
  store i64 %sharing, ptr %sharing.at
  %next = add i64 %number, 1
  br label %test
done:
  ret void
}

declare i32 @madvise(ptr, i64, i32)

; Ask Linux to back result `number` with huge pages, as NumPy does for its large arrays. Fresh memory for a batch of
; images otherwise takes a page fault for each 4 KiB, which costs as much as drawing sprites does.
define internal void @use_huge_pages(ptr %results, i64 %number, i64 %item.bytes) {
  %buffer = call { ptr, i64, i64 } @describe(ptr %results, i64 %number)
  %data = extractvalue { ptr, i64, i64 } %buffer, 0
  %rows = extractvalue { ptr, i64, i64 } %buffer, 1
  %columns = extractvalue { ptr, i64, i64 } %buffer, 2
  %items = mul i64 %rows, %columns
  %bytes = mul i64 %items, %item.bytes
  %is.large = icmp uge i64 %bytes, 4194304
  br i1 %is.large, label %advise, label %done
advise:
  %address = ptrtoint ptr %data to i64
  %page = and i64 %address, -$page_bytes
  %start = inttoptr i64 %page to ptr
  call i32 @madvise(ptr %start, i64 %bytes, i32 14) ; MADV_HUGEPAGE
  br label %done
done:
  ret void
}

define ptr @$name(ptr %frame) {
  %extension.at = getelementptr %Frame, ptr %frame, i64 0, i32 1
  %extension = load ptr, ptr %extension.at
  %is.call = icmp eq ptr %extension, null
  br i1 %is.call, label %prepare, label %inspect
inspect:
  %type.at = getelementptr i64, ptr %extension, i64 1
  %type = load i32, ptr %type.at
  %asks.version = icmp eq i32 %type, 1
  br i1 %asks.version, label %introduce, label %prepare
introduce:
  %metadata.at = getelementptr ptr, ptr %extension, i64 3
  %metadata = load ptr, ptr %metadata.at
  %version.at = getelementptr %Metadata, ptr %metadata, i64 0, i32 1, i32 2
  store <3 x i32> <i32 $major, i32 $minor, i32 0>, ptr %version.at, align 4
  ret ptr null
prepare:
  %api.at = getelementptr %Frame, ptr %frame, i64 0, i32 2
  %api = load ptr, ptr %api.at
  %context.at = getelementptr %Frame, ptr %frame, i64 0, i32 3
  %context = load ptr, ptr %context.at
  %operands = getelementptr %Frame, ptr %frame, i64 0, i32 5
  %results = getelementptr %Frame, ptr %frame, i64 0, i32 6
  %first = call { ptr, i64, i64 } @describe(ptr %results, i64 0)
  %examples = extractvalue { ptr, i64, i64 } %first, 1
  %scratch = call { ptr, i64, i64 } @describe(ptr %results, i64 $results)
  %memory = extractvalue { ptr, i64, i64 } %scratch, 0
  %threads = extractvalue { ptr, i64, i64 } %scratch, 1
  %bytes = extractvalue { ptr, i64, i64 } %scratch, 2
  %job.number = add i64 $results, 1
  %job.buffer = call { ptr, i64, i64 } @describe(ptr %results, i64 %job.number)
  %job = extractvalue { ptr, i64, i64 } %job.buffer, 0
  %with.examples = insertvalue %Job zeroinitializer, i64 %examples, 1
  %with.threads = insertvalue %Job %with.examples, i64 %threads, 3
  %with.api = insertvalue %Job %with.threads, ptr %api, 4
  %with.memory = insertvalue %Job %with.api, ptr %memory, 6
  %with.bytes = insertvalue %Job %with.memory, i64 %bytes, 7
  store %Job %with.bytes, ptr %job
  %operand.notes = getelementptr %Job, ptr %job, i64 0, i32 8
  %result.notes = getelementptr { ptr, i64 }, ptr %operand.notes, i64 $operands
  call void @note(ptr %operands, i64 $operands, i64 %examples, ptr %operand.notes)
  call void @note(ptr %results, i64 $results, i64 %examples, ptr %result.notes)
$advice
  %is.alone = icmp eq i64 %threads, 1
  br i1 %is.alone, label %join, label %promise
promise:
  %future = call ptr @invoke(ptr %api, i64 $future_create, i64 16, ptr null, ptr null, ptr null)
  %future.at = getelementptr %Job, ptr %job, i64 0, i32 5
  store ptr %future, ptr %future.at
  %answer.at = getelementptr %Frame, ptr %frame, i64 0, i32 8
  store ptr %future, ptr %answer.at
  br label %recruit
recruit:
  %asked = phi i64 [ 1, %promise ], [ %more, %recruited ]
  %error = call ptr @invoke(ptr %api, i64 $thread_pool_schedule, i64 40, ptr %context, ptr @work, ptr %job)
  %has.no.pool = icmp ne ptr %error, null
  br i1 %has.no.pool, label %excuse, label %recruited
excuse:
  call ptr @invoke(ptr %api, i64 $error_destroy, i64 24, ptr %error, ptr null, ptr null)
  call void @leave(ptr %job)
  br label %recruited
recruited:
  %more = add i64 %asked, 1
  %is.short = icmp ult i64 %more, %threads
  br i1 %is.short, label %recruit, label %join
join:
  call void @work(ptr %job)
  ret ptr null
}
