/* The replies about triggers and their snapshots, for people. Each is an action's `show`. */
#pragma once

#include "cli/command.h"

void triggers_show_added(struct invocation *invocation, const json_object *reply);
void triggers_show_list(struct invocation *invocation, const json_object *reply);
void triggers_show_removed(struct invocation *invocation, const json_object *reply);
void triggers_show_snapshots(struct invocation *invocation, const json_object *reply);
void triggers_show_fetched(struct invocation *invocation, const json_object *reply);
void triggers_show_deleted(struct invocation *invocation, const json_object *reply);
