#pragma once

#define SANDBOX_TYPE(name) "com.docker.sandbox/" name
