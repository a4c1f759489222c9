/* Speaks to `vktrace record`, if it started the program. record/arrivals.py is the other side. */
#include <stdio.h>

#include "capture/capture.h"

#define PATIENCE_S 5

/* Both are kept from the start, since a service may clear its environment and change its user. */
static RecorderRequestRecord keyed;
static uint32_t owner;
static bool recorder_stuck;

/* Close the connection even if this fails. */
static bool send_request(Connection *connection, const char *folder, const char *file, int error) {
    RecorderRequestRecord request = keyed;
    request.error = error;
    const char *last_slash = strrchr(folder, '/');
    snprintf(request.folder, sizeof request.folder, "%s", last_slash ? last_slash + 1 : "");
    snprintf(request.file, sizeof request.file, "%s", file);
    snprintf(request.name, sizeof request.name, "%s", process_name());
    char address[RECORDER_NAME_BYTES + 2] = "@";
    memcpy(address + 1, request.key, RECORDER_NAME_BYTES);
    return connection_open(connection, address, PATIENCE_S) &&
           connection_send(connection, &request, sizeof request);
}

/* Python's spans borrow their files in the same way. */
EXPORT int vktrace_borrow_file(const char *folder, const char *name) {
    if (!*keyed.key || LOAD(recorder_stuck)) return -1;
    Connection connection;
    int descriptor = send_request(&connection, folder, name, 0)
                         ? connection_receive_file(&connection, owner)
                         : -1;
    if (connection.timed_out) STORE(recorder_stuck, true);
    connection_close(&connection);
    return descriptor;
}

void recorder_greet(const char *folder, int error) {
    const char *key = process_variable("VKTRACE_RECORDER");
    *keyed.key = 0;
    if (!key || strlen(key) != sizeof keyed.key) return;
    memcpy(keyed.key, key, sizeof keyed.key);
    owner = process_user();
    Connection connection;
    send_request(&connection, folder, "", error);
    connection_close(&connection);
}
