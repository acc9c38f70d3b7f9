#pragma once

#include "store/record.h"

/* Refuses a mount or file of a Kit that the plan alone shows to have no place. The start checks each in full. */
int places_check(const struct sandbox *draft, struct error *err);
