daemon_sources += files(
  'doctor.c',
  'events.c',
  'mark.c',
  'methods.c',
  'server.c',
  'server_call.c',
  'server_connection.c',
  'server_job.c',
  'server_queue.c',
  'server_socket.c',
  'status.c',
)
