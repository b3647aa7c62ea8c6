/* What the library needs of its caller. */
#ifndef UNDRIFT_CONFIG_H
#define UNDRIFT_CONFIG_H

%% if not general
#define UNDRIFT_NEEDS_TEMPERATURE @{ needs_temperature }

%% endif
%% if scaling
/* Give undrift_step (count - ZERO) * PER_COUNT. */
%% for name, value in scaling.items()
#define UNDRIFT_@{ name } (@{ value })
%% endfor

%% endif
/* These are yours to change. */
%% for setting in settings
@{ setting }
%% endfor

#endif
